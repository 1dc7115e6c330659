"""The steps of plate.py as a lab would script them with FlowCal, without intervals or checks."""

import FlowCal
import matplotlib.pyplot as plt
import numpy as np

REPORTERS = ["CFP", "YFP"]


def gated(path):
    events = FlowCal.transform.to_rfi(FlowCal.io.FCSData(path))
    gate = FlowCal.gate.density2d(events, ["FSC-A", "SSC-A"], gate_fraction=0.5, full_output=True)
    return np.asarray(gate.gated_data[:, REPORTERS], float), gate.contour


blank = gated("blank.fcs")[0]
controls = np.array(
    [np.mean(gated(f"{name}.fcs")[0] - blank.mean(axis=0), 0) for name in ("cfp", "yfp")]
)
unmix = np.linalg.inv(controls / np.diag(controls)[:, None])
blank = blank @ unmix

noise, (figure, axes) = [], plt.subplots()
for well in range(1, 97):
    cells, contours = gated(f"plate/{well}.fcs")
    cells = cells @ unmix
    means = cells.mean(axis=0) - blank.mean(axis=0)
    moments = (np.cov(cells.T) - np.cov(blank.T)) / np.outer(means, means)
    noise.append([np.trace(moments) / 2 - moments[0, 1], moments[0, 1]])
    for contour in contours:
        axes.loglog(*contour.T)
figure.savefig("gates.png")
np.savetxt("flowcal.txt", noise)
plt.subplots()[1].plot(noise)
plt.savefig("noise.png")
