"""Django sends the migrate signals only to an app that has this module."""
