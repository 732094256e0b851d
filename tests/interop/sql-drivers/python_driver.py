"""clickhouse-connect, with its default settings."""

import os
import unittest

import clickhouse_connect
from clickhouse_connect.driver.exceptions import DatabaseError


def connect(password=os.environ["SQL_PASSWORD"]):
    host, port = os.environ["SQL_ADDRESS"].split(":")
    return clickhouse_connect.get_client(host=host, port=int(port), username="reader", password=password)


class Driver(unittest.TestCase):
    def test_reads_every_column_of_usage(self):
        rows = list(connect().query("SELECT * FROM usage").named_results())
        self.assertEqual(sum(row["requests"] for row in rows), int(os.environ["REQUESTS"]))

    def test_reads_several_blocks(self):
        sql = "SELECT toLowCardinality(toString(number % 300)), nullIf(number % 2, 0) FROM numbers(70000)"
        expected = [(str(number % 300), number % 2 or None) for number in range(70000)]
        self.assertEqual(connect().query(sql).result_rows, expected)

    def test_a_parameter_stays_text(self):
        name = "it's \\ 项目\t"
        self.assertEqual(connect().query("SELECT {name:String}", {"name": name}).first_row, (name,))

    def test_refusals_say_why(self):
        with self.assertRaisesRegex(DatabaseError, "read-only"):
            connect().command("DROP VIEW usage")
        with self.assertRaisesRegex(DatabaseError, "password is wrong"):
            connect("wrong")


if __name__ == "__main__":
    unittest.main()
