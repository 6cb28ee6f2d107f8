import unittest

from splitbill.receipt import receipt
from splitbill.shares import split, with_tip


class SplitBill(unittest.TestCase):
    def test_an_even_bill_gives_equal_shares(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_nobody_cannot_pay(self):
        self.assertRaises(ValueError, split, 900, 0)

    def test_the_tip_is_rounded_to_a_cent(self):
        self.assertEqual(with_tip(1005, 10), 1106)

    def test_a_receipt_has_a_line_for_each(self):
        self.assertEqual(receipt(1000, ["Ada", "Bo"], tip=10), "Ada: 5.50\nBo: 5.50")
