"""What came of fitting real trials."""

from pathlib import Path

import attrs

from racesim.analysis.folder import claim_folder, write_fits
from racesim.report.fit_tables import FitTables


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Fits(FitTables):
    """From `fit_trials`: `estimates`, `trials` with their fitted states, and each `Fit` in `people`."""

    def save(self, folder: str | Path) -> Path:
        """Write estimates.csv, trials.csv if there are states, and report.html, whose path is returned.

        The folder must be new or empty, or hold this same fit.
        """
        request = [self.trials, self.estimates]
        return write_fits(self, Path(folder), claim_folder(Path(folder), request))

    def __repr__(self) -> str:
        return f"<Fits of {', '.join(self.estimators)}>\n{self.summary().to_string(index=False)}"
