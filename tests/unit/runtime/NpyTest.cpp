#include "compiler/support/Npy.h"
#include "compiler/support/Error.h"
#include "tests/unit/runtime/Folder.h"

#include <gmock/gmock.h>

namespace pliant::test {
namespace {

using namespace testing;
using format::ElementType;

std::string file(const std::string &type, const std::string &order, const std::string &shape, const std::string &data,
                 char version = 1) {
  const std::string header = "{'descr': " + type + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }  \n";
  return std::string("\x93NUMPY") + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

NpyArray read(const std::string &bytes) { return readNpy(Folder().write("a.npy", bytes)); }

std::string text(const NpyArray &array) {
  return {reinterpret_cast<const char *>(array.data.data()), array.data.size()};
}

TEST(Npy, ReadsWhatItWrites) {
  const Folder folder;
  for (const format::ElementTypeInfo &type : format::kElementTypes) {
    for (const auto &[shape, count] : {std::pair<std::vector<int64_t>, size_t>{{}, 1}, {{3}, 3}, {{2, 0, 4}, 0}}) {
      const NpyArray array{type.type, shape, std::vector(count * type.size, std::byte{1})};
      writeNpy(folder / "a.npy", array);
      EXPECT_THAT(readNpy(folder / "a.npy", type.type), FieldsAre(array.type, array.shape, array.data));
      EXPECT_EQ(npyHeader(type.type, shape).size() % 64, 0);
    }
  }
}

TEST(Npy, ReadsEachVersion) {
  for (const char version : {1, 2, 3})
    EXPECT_THAT(read(file("'<i2'", "False", "(1, 2)", "abcd", version)),
                FieldsAre(ElementType::Int16, ElementsAre(1, 2), SizeIs(4)));
}

TEST(Npy, UndoesByteOrderAndFortranOrder) {
  EXPECT_EQ(text(read(file("'>f4'", "False", "(2,)", "abcdefgh"))), "dcbahgfe");
  EXPECT_EQ(text(read(file("'|u1'", "True", "(2, 3, 2)", "agciekbhdjfl"))), "abcdefghijkl");
  EXPECT_EQ(text(read(file("'>u2'", "True", "(2, 2)", "AaCcBbDd"))), "aAbBcCdD");
  EXPECT_EQ(text(read(file("'<u2'", "True", "(0, 2)", ""))), "");
}

TEST(Npy, RefusesEveryCutFile) {
  const std::string whole = file("'<f4'", "False", "(2,)", "abcdefgh");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THAT([&] { read(whole.substr(0, size)); },
                ThrowsMessage<CompileError>(HasSubstr(size < 6 ? "a.npy is not a .npy file" : "a.npy is cut short")));
}

TEST(Npy, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {file("'<c8'", "False", "()", "12345678"), "holds the type '<c8'"},
      {file("'|O'", "False", "()", ""), "holds the type '|O'"},
      {file("[('a', '<f4')]", "False", "()", ""), "holds records"},
      {file("'<f4'", "Maybe", "()", "1234"), "malformed header"},
      {file("'<f4'", "False", "(-1,)", ""), "malformed shape"},
      {file("'<f4'", "False", "(4611686018427387904, 4)", ""), "impossibly large"},
      {file("'<f4'", "False", "(1000000000000,)", ""), "cut short"},
      {file("'<f4'", "False", "()", "1234", 4), "version 4"},
  };
  for (const auto &[bytes, message] : cases)
    EXPECT_THAT([&] { read(bytes); }, ThrowsMessage<CompileError>(HasSubstr(message)));
  EXPECT_THAT([] { readNpy(Folder() / "gone.npy"); }, ThrowsMessage<CompileError>(HasSubstr("gone.npy: No such file")));
  EXPECT_THAT([] { readNpy(Folder().path); }, ThrowsMessage<CompileError>(HasSubstr("Is a directory")));
}

} // namespace
} // namespace pliant::test
