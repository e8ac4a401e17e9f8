"""The periodic clean-up, and the timer that starts it."""
