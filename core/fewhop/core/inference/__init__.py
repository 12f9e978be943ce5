"""How a request becomes a reply, in the same steps for a plain graph and for linked tables.

1. Parse: `messages` declares a request, and validates one.
2. Clean: cells are parsed, ids take the graph's spelling, and ignored columns go. See `cleaning`.
3. Assume: `Question.assume` lays the request's own change over the view.
4. Find seeds: `Question.find_seeds` looks each node up, or adds an inline one to a private view.
5. Encode and run: `Batch` puts the seeds of all waiting requests through one `Model`.
6. Decide: `Question.decide` has the release's `Decision` turn scores into predictions.
7. Reply: `Question.reply` adds what gave them, and the warnings.

`Scorer.predict_together` takes steps 2 to 7 in this order, so start reading there.
"""
