// The janitor is a second process that waits for this one to end, however it does, and then removes each
// format::Leftover that is still there. No signal handler could do that after SIGKILL.
#pragma once

namespace pliant::tool {

/// To be called before any thread starts.
void startJanitor();

/// Has it do its work now, and waits for that. A signal handler may call this.
void dismissJanitor() noexcept;

} // namespace pliant::tool
