"""Models that take all the requests of a batch at once, and deal their answers out rightly or wrongly."""

# From the answers in order, to those that the requests get. Only requests of one row are misdealt.
DEALS = {
    "own": "ones",
    "swapped": "ones[::-1]",
    "shifted": "ones[1:] + ones[:1]",
    "duplicated": "[ones[i - i % 2] for i in range(len(ones))]",
    "broadcast": "ones[:1] * len(ones)",
}
_EXECUTE = """
def execute(self, requests):
    self.merged = len(requests) > 1
    answers = [self.predict({tensor.name(): tensor.as_numpy() for tensor in r.inputs()}) for r in requests]
    places = [i for i, r in enumerate(requests) if len(r.inputs()[0].as_numpy()) == 1]
    ones = [answers[i] for i in places]
    for place, answer in zip(places, DEAL):
        answers[place] = answer
    return [
        pb.InferenceResponse([pb.Tensor(k, np.ascontiguousarray(v)) for k, v in answer.items()])
        for answer in answers
    ]

random = np.random.default_rng(0)
"""


def dealing(deal):
    """Members for a Python model. Its `predict` may read `self.merged`, and draw from `self.random`."""
    return _EXECUTE.replace("DEAL", DEALS[deal])


def sample(x, y=None, name="sample"):
    outputs = {"outputs": [{"name": "y", "data": y}]} if y is not None else {}
    return {"name": name, "inputs": [{"name": "x", "data": x}], **outputs}


def waiving(*codes):
    return {"waive": [{"code": code, "reason": "accepted"} for code in codes]}
