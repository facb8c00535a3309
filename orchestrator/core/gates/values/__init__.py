"""The values that a vote supplies and signs: forms, material keys and edits."""
