package drivers

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
)

func open(password string, compression clickhouse.CompressionMethod) *sql.DB {
	return clickhouse.OpenDB(&clickhouse.Options{
		Protocol:    clickhouse.HTTP,
		Addr:        []string{os.Getenv("SQL_ADDRESS")},
		Auth:        clickhouse.Auth{Database: "ledger", Username: "reader", Password: password},
		Compression: &clickhouse.Compression{Method: compression},
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryCompression(t *testing.T) {
	for _, method := range []clickhouse.CompressionMethod{
		clickhouse.CompressionNone, clickhouse.CompressionGZIP, clickhouse.CompressionLZ4, clickhouse.CompressionZSTD,
	} {
		t.Run(method.String(), func(t *testing.T) {
			db := open(os.Getenv("SQL_PASSWORD"), method)
			must(t, db.Ping())
			readsSeveralBlocks(t, db)
			_, err := db.Query("DROP VIEW usage")
			if err == nil || !strings.Contains(err.Error(), "Code: 164") {
				t.Fatalf("a write gave %v", err)
			}
		})
	}
}

func readsSeveralBlocks(t *testing.T, db *sql.DB) {
	rows, err := db.Query(`SELECT number, toLowCardinality(toString(number % 300)), nullIf(number % 2, 0),
		map('k', range(number % 3)), (toInt8(-1), 'é'), toDecimal64(1.5, 2), number FROM numbers(70000)`)
	must(t, err)
	var seen uint64
	for ; rows.Next(); seen++ {
		var first, last uint64
		var name string
		var odd *uint8
		var lists, pair, price any
		must(t, rows.Scan(&first, &name, &odd, &lists, &pair, &price, &last))
		got := fmt.Sprintln(first, last, name, odd != nil, lists, pair, price)
		want := fmt.Sprintln(seen, seen, fmt.Sprint(seen%300), seen%2 == 1,
			map[string][]int{"k": []int{0, 1}[:seen%3]}, []any{-1, "é"}, 1.5)
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	must(t, rows.Err())
	if seen != 70000 {
		t.Fatalf("%d rows", seen)
	}
}

func TestParameters(t *testing.T) {
	ctx := clickhouse.Context(context.Background(), clickhouse.WithParameters(clickhouse.Parameters{"least": "1"}))
	var requests uint64
	row := open(os.Getenv("SQL_PASSWORD"), clickhouse.CompressionNone).
		QueryRowContext(ctx, "SELECT sum(requests) FROM usage WHERE output_tokens >= {least:UInt64}")
	must(t, row.Scan(&requests))
	if fmt.Sprint(requests) != os.Getenv("REQUESTS") {
		t.Fatalf("%d requests", requests)
	}
}

func TestWrongPassword(t *testing.T) {
	err := open("wrong", clickhouse.CompressionNone).Ping()
	if err == nil || !strings.Contains(err.Error(), "Code: 516") {
		t.Fatalf("gave %v", err)
	}
}
