"""Follow a drifting sensor through a pipe, and plot its slope over time.

Each service keeps its file current while this program sends it readings. Any other program could
fit on that file at any moment. The plot is saved as slope.png.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lmsstream

# Three days of readings. The gain sinks by a tenth each day, until the sensor is recalibrated.
rng = np.random.default_rng(0)
when = pd.date_range("2024-05-01", periods=72 * 360, freq="10s")
days = np.arange(len(when)) / (24 * 360)
gain = 2 - 0.2 * np.where(days < 2, days, days - 2)
load = rng.normal(50, 10, len(when))
signal = 5 + gain * (load - 50) + rng.normal(0, 4, len(when))
readings = pd.DataFrame({"when": when, "load": load, "signal": signal})
COMMAND = "lmsstream compress - --time when --checkpoint-every 0"
FLAGS = {"window of 8 hours": "--window 8h --step 1h", "half-life of 2 hours": "--half-life 2h"}


def slope_at(path: Path, latest: pd.Timestamp) -> float:
    """Wait until the service has published the rows up to that time."""
    deadline = time.monotonic() + 120
    while not (path.exists() and lmsstream.load(path).forgetting["latest"] == str(latest)):
        assert time.monotonic() < deadline, "The service has stopped."
        time.sleep(0.02)
    return lmsstream.fit(path, "signal").coefficients["load"]


with tempfile.TemporaryDirectory() as folder:
    paths = {name: Path(folder, f"live{k}.npz") for k, name in enumerate(FLAGS)}
    commands = (f"{COMMAND} {flags} --out".split() for flags in FLAGS.values())
    services = [
        subprocess.Popen([sys.executable, "-m", *command, path], stdin=subprocess.PIPE)
        for command, path in zip(commands, paths.values(), strict=True)
    ]
    slopes = {}
    for first in range(0, len(readings), 3 * 360):
        some = readings[first : first + 3 * 360]
        for service in services:
            service.stdin.write(some.to_csv(index=False, header=not first).encode())
            service.stdin.flush()
        latest = some.when.iloc[-1]
        slopes[latest] = {name: slope_at(path, latest) for name, path in paths.items()}
    for service in services:
        service.communicate()

found = pd.DataFrame(slopes).T
figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
axes.plot(24 * days, gain, color="0.6", label="the true gain")
for name in found:
    axes.plot((found.index - when[0]) / pd.Timedelta("1h"), found[name], ".-", label=name)
axes.set(xlabel="hours", ylabel="slope of signal on load", xticks=range(0, 73, 12))
axes.legend(frameon=False)
figure.savefig("slope.png", dpi=110)
print("The plot is in slope.png")

last = readings[-8 * 360 :]
assert np.isclose(found.iloc[-1, 0], np.polyfit(last.load, last.signal, 1)[0], rtol=1e-9)
weights = 0.5 ** ((days[-1] - days) * 12)
assert np.isclose(found.iloc[-1, 1], np.polyfit(load, signal, 1, w=weights**0.5)[0], rtol=1e-9)
