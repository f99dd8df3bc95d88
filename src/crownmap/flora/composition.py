"""The taxa expected in a canopy, and their shares."""

from collections.abc import Mapping
from dataclasses import dataclass

from crownmap.flora.taxa import Taxon
from crownmap.flora.taxonomy import OTHER

LEAST_OTHER = 0.01  # no list is complete


@dataclass(frozen=True)
class Composition:
    """Taxa, commonest first, whose `shares` and `other` sum to 1.

    Without `has_abundances` the shares are equal and say only that the taxa are present. `source` tells a user what
    this rests on, and `distance_km` how far off the nearest inventory plot is, if any was used.
    """

    taxa: tuple[Taxon, ...]
    shares: tuple[float, ...]
    other: float
    has_abundances: bool
    source: str
    distance_km: float | None = None

    @classmethod
    def of(
        cls,
        amounts: Mapping[Taxon, float],
        other: float,
        source: str,
        *,
        has_abundances: bool = True,
        distance_km: float | None = None,
    ) -> "Composition":
        """From amounts in any unit. Taxa with none are left out, and `Other` gets at least its least share."""
        taxa = sorted((taxon for taxon in amounts if amounts[taxon] > 0), key=lambda one: (-amounts[one], one.code))
        total = sum(amounts[taxon] for taxon in taxa)
        other = max(other / (total + other), LEAST_OTHER)
        shares = tuple(amounts[taxon] / total * (1 - other) for taxon in taxa)
        return cls(tuple(taxa), shares, other, has_abundances, source, distance_km)

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(taxon.code for taxon in self.taxa)

    @property
    def share_of(self) -> dict[str, float]:
        """Shares by code, `Other` last."""
        return {**dict(zip(self.codes, self.shares)), OTHER: self.other}
