"""`qnopt reproduce`: the rogue-wave paper's results, by its recipe and by ours."""
