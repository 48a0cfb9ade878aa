import unittest

from fares import fare, round_trip


class Fares(unittest.TestCase):
    def test_a_child_pays_half(self) -> None:
        self.assertEqual(fare(1, 1), 1200)

    def test_a_round_trip_is_cheaper(self) -> None:
        self.assertEqual(round_trip(800), 1500)
