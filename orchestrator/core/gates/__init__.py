"""The rules of gates: who may sign, what a vote does, and when deadlines fire."""
