#include "provider/Compiler.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <fnmatch.h>
#include <spawn.h>
#include <sstream>
#include <sys/socket.h>
#include <sys/wait.h>
#include <utility>

namespace pliant::provider {
namespace {

using ort::Failure;
using runtime::Descriptor;

std::array<int, 2> socketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot start Pliant's compiler");
  return ends;
}

/// A copy that none of the child's own numbers can replace.
Descriptor outOfTheWay(int descriptor) {
  return Descriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, ModelFiles::kWeights + 1));
}

std::vector<char *> pointersTo(std::vector<std::string> &texts) {
  std::vector<char *> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string &text : texts)
    pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// The child gets `descriptors` under the numbers from 0 on.
pid_t spawn(std::vector<std::string> command, std::span<const Descriptor> descriptors) {
  std::vector<std::string> environment = {"PLIANT_PARENT=" + std::to_string(getpid()), "PLIANT_PROGRESS_FD=-1"};
  for (char **entry = environ; entry && *entry; ++entry)
    environment.emplace_back(*entry);
  const std::vector<char *> words = pointersTo(command), variables = pointersTo(environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = 0;
  for (int number = 0; number < std::ssize(descriptors) && error == 0; ++number)
    error = posix_spawn_file_actions_adddup2(&actions, descriptors[number].number, number);
  // A host that ignores its own children must not keep the compiler from waiting for its.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t process = 0;
  if (error == 0)
    error = posix_spawnp(&process, words[0], &actions, &attributes, words.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start Pliant's compiler, " + command[0]);
  return process;
}

bool hasDimension(const Value &input, const std::string &name) {
  for (size_t axis = 0; axis < input.sizeNames.size(); ++axis)
    if (const std::string &own = input.sizeNames[axis];
        input.certainSizes[axis] < 0 && name == (own.empty() ? input.name + ".dim" + std::to_string(axis) : own))
      return true;
  return false;
}

/// A part has only some of the model's dimensions, inputs and nodes, and the compiler refuses a name that it lacks.
bool concerns(const Settings::Flag &flag, const Region &region) {
  const std::string name = flag.text.substr(0, flag.text.rfind('='));
  if (flag.name == "dim")
    return std::ranges::any_of(region.inputs, [&](const Value *input) { return hasDimension(*input, name); });
  if (flag.name == "place")
    return region.contains([&](const Node &node) {
      // The compiler names a node that has no name.
      return node.name.empty() || node.name == name || fnmatch(name.c_str(), node.name.c_str(), 0) == 0;
    });
  return flag.name != "value-bounds" || std::ranges::count(region.inputs, name, &Value::name) != 0;
}

std::shared_ptr<const runtime::Artifact> runCompiler(const Settings &settings, std::vector<std::string> arguments,
                                                     const ModelFiles &files, const OrtLogger *logger) {
  Child child(settings.compiler, std::move(arguments), files);
  std::shared_ptr<const runtime::Artifact> artifact;
  while (!artifact) {
    try {
      artifact = std::make_shared<runtime::Artifact>(child.receive());
    } catch (const format::ArtifactError &) {
      child.send('n'); // The cache lacks it, or has it damaged.
    }
  }
  child.send('y');
  if (const std::string notes = child.finish(); !notes.empty())
    ort::log(logger, ort::OrtLoggingLevel::Warning, notes);
  return artifact;
}

} // namespace

Child::Child(const std::string &compiler, std::vector<std::string> arguments, const ModelFiles &files) {
  const std::array<int, 2> sockets = socketPair();
  socket.emplace(sockets[0]);
  const Descriptor theirs(sockets[1]);
  const std::array descriptors = {outOfTheWay(theirs.number), outOfTheWay(theirs.number),
                                  outOfTheWay(messages.descriptor), outOfTheWay(files.model.descriptor),
                                  outOfTheWay(files.weights.descriptor)};
  arguments.insert(arguments.begin(), compiler);
  arguments.push_back("/proc/self/fd/" + std::to_string(ModelFiles::kModel));
  process = spawn(std::move(arguments), descriptors);
}

Child::~Child() { wait(); }

void Child::wait() noexcept {
  shutdown(socket->number, SHUT_RDWR);
  if (const pid_t running = std::exchange(process, 0))
    while (waitpid(running, &ending, 0) < 0 && errno == EINTR) {
    }
}

// If it has ended, the next `receive` says why.
void Child::send(char byte) const {
  while (::send(socket->number, &byte, 1, MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

std::string Child::receive() {
  size_t end = 0;
  while ((end = received.find('\0')) == std::string::npos) {
    std::array<char, 4096> piece{};
    const ssize_t got = recv(socket->number, piece.data(), piece.size(), 0);
    if (got > 0) {
      received.append(piece.data(), got);
    } else if (got == 0 || errno != EINTR) {
      std::string said = finish();
      if (constexpr std::string_view kLead = "error: "; said.starts_with(kLead))
        said.erase(0, kLead.size());
      if (WIFSIGNALED(ending))
        said = "it was ended by a signal: " + std::string(strsignal(WTERMSIG(ending))) + "\n" + said;
      throw Failure("Pliant's compiler failed: " + (said.empty() ? "it ended without an answer" : said));
    }
  }
  std::string field = received.substr(0, end);
  received.erase(0, end + 1);
  return field;
}

std::string Child::finish() {
  wait();
  const std::string said = messages.read();
  return said.substr(0, said.find_last_not_of('\n') + 1);
}

Verdict Surveyor::survey(const Graph &graph, const Region &region) {
  if (!files)
    files.emplace();
  writeModel(graph, region, Purpose::Survey, *files);
  if (!child)
    child.emplace(settings.compiler, std::vector<std::string>{"provider-support"}, *files);
  child->send('?');
  Verdict verdict{.refusal = child->receive()};
  for (int left = std::stoi(child->receive()); left > 0; --left) {
    const std::string output = child->receive();
    verdict.refusedNodes[output] = child->receive();
  }
  for (int left = std::stoi(child->receive()); left > 0; --left) {
    std::vector<int64_t> &shape = verdict.outputShapes[child->receive()];
    std::istringstream sizes(child->receive());
    for (int64_t size = 0; sizes >> size;)
      shape.push_back(size);
  }
  return verdict;
}

std::shared_ptr<const runtime::Artifact> compile(const Graph &graph, const Region &region, const Settings &settings,
                                                 bool givesFinalOutputs, const OrtLogger *logger) {
  ModelFiles files;
  writeModel(graph, region, Purpose::Compile, files);
  std::vector<std::string> arguments = {"provider-compile"};
  for (const Settings::Flag &flag : settings.flags)
    // The promise that nobody reads hidden positions is about the model's outputs, and not about values inside it.
    if (concerns(flag, region) && (givesFinalOutputs || flag.name != "padding" || flag.text != "zero"))
      arguments.push_back("--" + flag.name + "=" + flag.text);

  try {
    return runCompiler(settings, arguments, files, logger);
  } catch (const Failure &) {
    // The promised sizes may never reach a branch, and make no sense in it.
    const auto isPromise = [](const std::string &argument) { return argument.starts_with("--dim="); };
    if (graph.owner != "If" || std::erase_if(arguments, isPromise) == 0)
      throw;
    return runCompiler(settings, arguments, files, logger);
  }
}

} // namespace pliant::provider
