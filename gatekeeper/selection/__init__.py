"""The selection stage: choose the scored chunks and facts that may go into the prompt."""
