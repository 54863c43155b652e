"""A spec and a frame to arrays: dropping and collapsing rows, encoding terms. Knows nothing of estimators."""

from modelspec.design.binding import Subset, bind, gather
from modelspec.design.cells import cell_codes
from modelspec.design.columns import Column, Table
from modelspec.design.design import Design
from modelspec.design.encoding.encoder import Encoder
from modelspec.design.encoding.splitting import Split
from modelspec.design.labels import label_columns
from modelspec.design.resolving import resolve
from modelspec.design.responses import Response
from modelspec.readers.reading import read_table

__all__ = [
    "Column",
    "Design",
    "Encoder",
    "Response",
    "Split",
    "Subset",
    "Table",
    "bind",
    "cell_codes",
    "gather",
    "label_columns",
    "read_table",
    "resolve",
]
