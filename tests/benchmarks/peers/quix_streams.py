"""Elo in Quix Streams' own state store. Arguments: broker, count, state folder."""

from elo_meter import BROKER, FOLDER, fold
from quixstreams import Application

app = Application(
    BROKER, consumer_group="quix", auto_offset_reset="earliest", state_dir=FOLDER, loglevel="ERROR"
)
app.dataframe(app.topic("streamrank.events")).update(
    lambda vote, state: fold(vote, state.get, state.set), stateful=True
)
app.run()
