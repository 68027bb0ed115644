"""What the tests of `make test-install` share."""
