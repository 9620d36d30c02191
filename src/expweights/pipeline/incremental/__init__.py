"""`combine` with a saved state: a checkpoint of the models, and a log of the rows since.

A run merges its table into the log, and the ordinary pipeline plays the log from the checkpoint. So a
correction, a re-issue or a late row is only a change to the log, which `undo` changes back.

`session` holds the file during a call, and `run` has the steps of a run: `new_rows` reads the table,
`merge` enters it in the log, `table` arranges the log, `schedule` times its rows, `checkpoint` plays
them, and `window` decides which to keep. `history` sums up the rows that have left the log. With it,
`rebuild` answers a table that holds them all, and `old_rows` judges one that holds only some.
`sparse` changes a state's form when most of its forecasters skip most rows.
"""
