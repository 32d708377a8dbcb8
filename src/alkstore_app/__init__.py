"""The service layer that users hold. `services` has the logic, once; the public classes are thin twins over it."""
