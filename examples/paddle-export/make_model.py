"""Exports a classifier, and its retrained successor that has lost an output. Needs Paddle 3."""

import paddle


class Classifier(paddle.nn.Layer):
    def __init__(self, with_embedding: bool) -> None:
        super().__init__()
        self.with_embedding = with_embedding
        self.encoder, self.head = paddle.nn.Linear(4, 8), paddle.nn.Linear(8, 3)

    def forward(self, features: paddle.Tensor) -> list[paddle.Tensor]:
        embedding = self.encoder(features)
        return [self.head(embedding), embedding] if self.with_embedding else [self.head(embedding)]


inputs = [paddle.static.InputSpec([None, 4], "float32", "features")]
paddle.jit.save(Classifier(with_embedding=True), "original/inference", inputs)
paddle.jit.save(Classifier(with_embedding=False), "retrained/inference", inputs)
