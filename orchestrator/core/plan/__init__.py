"""What a change to a workflow does to who must sign."""
