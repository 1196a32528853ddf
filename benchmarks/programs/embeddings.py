"""Times sentence-transformers' `encode`: embeddings.py MODEL TEXTS.json BATCH.

Each line of standard input says how many texts go in one call. The answer is the seconds that all took.
"""

import json
import sys
import time
from pathlib import Path

from sentence_transformers import SentenceTransformer

model, texts = SentenceTransformer(sys.argv[1], device="cpu"), json.loads(Path(sys.argv[2]).read_text())
for rows in map(int, sys.stdin):
    start = time.perf_counter()
    for at in range(0, len(texts), rows):
        model.encode(texts[at : at + rows], batch_size=int(sys.argv[3]), show_progress_bar=False)
    print(time.perf_counter() - start, flush=True)
