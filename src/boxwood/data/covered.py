"""A box as a table for people."""

import numpy as np
import pandas as pd

from boxwood.arrays import Ints
from boxwood.data.boxes import Boxes


def box_frame(boxes: Boxes, row: Ints) -> pd.DataFrame:
    table, block = boxes.table, boxes.block(row)
    is_discrete, choices = table.categorical | table.boolean, block.choices
    frame = pd.DataFrame({"lower": block.lower[0], "upper": block.upper[0]}, index=list(table.names))
    categories = np.full(len(frame), None)
    for index in np.flatnonzero(is_discrete).tolist():
        codes = np.array([block.lower[0, index], block.upper[0, index]])
        if index in choices.allowed and codes[0] < codes[1]:
            codes = np.append(choices.allowed[index], block.anchor[0, index])
        if block.switches.get(index, [False])[0]:
            is_filled = table.categorical[index] or np.isnan(codes[0])
            codes = np.append(codes, choices.fill[index] if is_filled else np.nan)
        codes = np.unique(codes)
        categories[index] = table.values_of(np.full(len(codes), index), codes).tolist()
    frame.iloc[is_discrete] = np.nan
    frame = frame.assign(categories=categories)
    if block.switches:
        may_be_gap = np.isnan(block.anchor[0])
        for index, (switches,) in block.switches.items():
            if switches and may_be_gap[index] and not is_discrete[index]:
                frame.iloc[index, :2] = choices.fill[index]
            may_be_gap[index] |= switches
        frame = frame.assign(may_be_gap=may_be_gap)
    return frame[[not column.ignored for column in table.columns]]
