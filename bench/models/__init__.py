"""The survey: files as the ecosystem's tools write them, each run through the library that its users run it with."""
