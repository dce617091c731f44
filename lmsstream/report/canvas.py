"""A Matplotlib figure that needs no pyplot. This module is imported only to draw."""

import io

from matplotlib.figure import Figure


class Canvas(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook would otherwise show a figure only once pyplot has set it up."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()
