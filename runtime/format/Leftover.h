#pragma once

#include <string>

namespace pliant::format {

/// Names something that must not outlast this process, for as long as this object lives. Its owner removes it in the
/// usual course. If the process dies first, its janitor does: a second process, which the command `pliant` starts. In a
/// program without one, this does nothing.
class Leftover {
public:
  enum class Kind : char {
    Path = 'p',        ///< A file, or a folder with all that is in it.
    EmptyFolder = 'e', ///< A folder that stays if anything is in it.
    ProcessGroup = 'g' ///< Its name is its number.
  };

  /// A message to the janitor is one of these, the kind and the name.
  static constexpr char kBegins = '+', kEnds = '-';

  Leftover(Kind kind, const std::string &name);
  Leftover(const Leftover &) = delete;
  Leftover &operator=(const Leftover &) = delete;
  ~Leftover();

  /// The socket must keep messages apart. To be called before any thread starts.
  static void reportTo(int socket);

private:
  void send() const;

  std::string message;
};

} // namespace pliant::format
