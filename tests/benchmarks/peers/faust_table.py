"""Elo as Faust's manual would have it: an agent and a Table. Arguments: broker, count, state folder."""

import sys

import faust
from elo_meter import BROKER, FOLDER, fold

app = faust.App(
    "plain-faust", broker=f"kafka://{BROKER}", datadir=FOLDER, topic_partitions=1, web_enabled=False
)
ratings = app.Table("ratings")


@app.agent(app.topic("streamrank.events"))
async def votes(stream):
    async for vote in stream:
        fold(vote, ratings.get, ratings.__setitem__)


sys.argv[1:] = ["--quiet", "worker", "--without-web"]
app.main()
