# A narrow SE-ResNeXt for each agent, on the image and the mask. It pools each keypoint's band on its own.
network: paper-bands
widths: [24, 32, 32, 48, 64]
hidden: 64
