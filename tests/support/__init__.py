"""What the tests share: a scriptable provider, and a real daemon in a scratch home."""
