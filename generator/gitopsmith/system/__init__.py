"""The world outside: files, git, other programs and servers."""
