// What a caller is told about inputs that do not suit the model.
#include "tests/unit/runtime/TestModel.h"

namespace pliant::test {
namespace {

using namespace testing;

class Inputs : public Test {
protected:
  Inputs() {
    TestModel built;
    const uint32_t batch = built.dimension("batch");
    const uint32_t seq = built.dimension("seq", 1, 16);
    built.input("ids", ElementType::Int64, {"batch", "seq"});
    built.input("mask", ElementType::Float32, {"batch", "seq", 3});
    built.reveal({batch, seq});
    model = built.load();
  }

  /// The error's message, or the dimensions that the program saw.
  std::string outcome(const std::vector<pliant_input> &inputs, pliant_status expected = PLIANT_ERROR_INPUT) {
    pliant_tensor *output = nullptr;
    EXPECT_EQ(pliant_model_run(model.get(), inputs.data(), inputs.size(), &output, 1, nullptr), expected);
    std::string text = output ? PrintToString(contents<int64_t>(output)) : pliant_error_message();
    pliant_tensor_destroy(output);
    return text;
  }

  pliant_input make(const char *name, pliant_type type, std::vector<int64_t> shape) {
    const std::vector<int64_t> &kept = shapes.emplace_back(std::move(shape));
    return {name, type, kept.size(), kept.data(), data.data()};
  }
  pliant_input ids(std::vector<int64_t> shape = {2, 9}) { return make("ids", PLIANT_TYPE_INT64, std::move(shape)); }
  pliant_input mask(std::vector<int64_t> shape = {2, 9, 3}) {
    return make("mask", PLIANT_TYPE_FLOAT32, std::move(shape));
  }

  measure::Model model;
  std::vector<std::vector<int64_t>> shapes;
  std::vector<int64_t> data = std::vector<int64_t>(1000);
};

TEST_F(Inputs, MayComeInAnyOrder) {
  EXPECT_EQ(outcome({ids(), mask()}, PLIANT_OK), "{ 2, 9 }");
  EXPECT_EQ(outcome({mask({1, 16, 3}), ids({1, 16})}, PLIANT_OK), "{ 1, 16 }");
}

TEST_F(Inputs, MustEachComeOnce) {
  EXPECT_EQ(outcome({ids()}), "input 'mask' is missing");
  EXPECT_EQ(outcome({}), "inputs 'ids', 'mask' are missing");
  EXPECT_EQ(outcome({ids(), ids()}), "input 'ids' is given twice");
  EXPECT_EQ(outcome({ids(), mask(), make("typo", PLIANT_TYPE_BOOL, {})}),
            "the model has no input 'typo'; it takes 'ids', 'mask'");
}

TEST_F(Inputs, MustHaveTheModelsTypes) {
  EXPECT_EQ(outcome({make("ids", PLIANT_TYPE_INT32, {2, 9}), mask()}),
            "input 'ids' has type int32, but the model needs int64");
}

TEST_F(Inputs, MustHaveTheModelsShapes) {
  EXPECT_EQ(outcome({ids({18}), mask()}), "input 'ids' has shape [18], but the model needs [batch, seq]");
  EXPECT_EQ(outcome({ids(), mask({2, 9, 4})}), "input 'mask' has shape [2, 9, 4], but the model needs [batch, seq, 3]");
  EXPECT_EQ(outcome({mask(), ids({2, 12})}),
            "input 'mask' has shape [2, 9, 3], but its dimension 'seq' is 12 in input 'ids'");
}

TEST_F(Inputs, MustKeepToThePromisedRange) {
  EXPECT_EQ(outcome({ids({2, 17}), mask()}),
            "input 'ids' has shape [2, 17], but its dimension 'seq' must be at most 16");
  EXPECT_EQ(outcome({ids({2, 0}), mask()}), "input 'ids' has shape [2, 0], but its dimension 'seq' must be at least 1");
  EXPECT_EQ(outcome({ids({-1, 9}), mask()}),
            "input 'ids' has shape [-1, 9], but its dimension 'batch' must be at least 0");
}

TEST_F(Inputs, NeedAlignedDataUnlessEmpty) {
  pliant_input input = ids();
  input.data = reinterpret_cast<const char *>(data.data()) + 4;
  EXPECT_EQ(outcome({input, mask()}), "input 'ids' is not aligned to its elements' 8 bytes");
  input.data = nullptr;
  EXPECT_EQ(outcome({input, mask()}), "input 'ids' has no data");
  input.shape = ids({0, 9}).shape;
  EXPECT_EQ(outcome({input, mask({0, 9, 3})}, PLIANT_OK), "{ 0, 9 }");
}

TEST_F(Inputs, NeedAName) {
  EXPECT_THAT(outcome({make(nullptr, PLIANT_TYPE_INT64, {})}, PLIANT_ERROR_USAGE), HasSubstr("NULL name"));
}

TEST_F(Inputs, AreDescribedByTheApi) {
  ASSERT_EQ(pliant_model_input_count(model.get()), 2);
  EXPECT_EQ(pliant_model_input(model.get(), 2), nullptr);
  const pliant_port *port = pliant_model_input(model.get(), 1);
  EXPECT_STREQ(pliant_port_name(port), "mask");
  EXPECT_EQ(pliant_port_type(port), PLIANT_TYPE_FLOAT32);
  ASSERT_EQ(pliant_port_rank(port), 3);
  EXPECT_THAT(*pliant_port_axis(port, 1), FieldsAre(-1, StrEq("seq"), 1, 16, -1));
  EXPECT_EQ(pliant_port_axis(port, 2)->size, 3);
}

} // namespace
} // namespace pliant::test
