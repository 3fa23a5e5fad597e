"""`reproduce`: the papers' experiments on real data, with the published figures beside ours."""
