// Stands in for the back end of Grafana's ClickHouse plugin, on the driver that the plugin uses.
// It serves the preview's files, and runs its queries against the SQL port.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

type query struct {
	SQL      string
	From, To int64
}

type field struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Values []any  `json:"values"`
}

func main() {
	db := clickhouse.OpenDB(&clickhouse.Options{
		Protocol: clickhouse.HTTP,
		Addr:     []string{os.Getenv("LEDGER_SQL_HOST") + ":" + os.Getenv("LEDGER_SQL_PORT")},
		Auth: clickhouse.Auth{
			Database: "ledger",
			Username: os.Getenv("LEDGER_SQL_USER"),
			Password: os.Getenv("LEDGER_SQL_PASSWORD"),
		},
		Compression: &clickhouse.Compression{Method: clickhouse.CompressionGZIP},
	})
	if err := db.Ping(); err != nil {
		log.Fatal(err)
	}
	http.Handle("GET /", http.FileServer(http.Dir(os.Args[1])))
	http.HandleFunc("GET /d/", func(reply http.ResponseWriter, request *http.Request) {
		http.ServeFile(reply, request, os.Args[1]+"/index.html")
	})
	http.HandleFunc("POST /query", func(reply http.ResponseWriter, request *http.Request) {
		if err := answer(db, reply, request); err != nil {
			http.Error(reply, err.Error(), http.StatusBadRequest)
		}
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}

func answer(db *sql.DB, reply http.ResponseWriter, request *http.Request) error {
	var asked query
	if err := json.NewDecoder(request.Body).Decode(&asked); err != nil {
		return err
	}
	macros := strings.NewReplacer(
		"$__fromTime", fmt.Sprintf("toDateTime(%d)", asked.From),
		"$__toTime", fmt.Sprintf("toDateTime(%d)", asked.To))
	// The deadline makes the driver send max_execution_time, as it does under Grafana.
	ctx, cancel := context.WithTimeout(request.Context(), time.Minute)
	defer cancel()
	rows, err := db.QueryContext(ctx, macros.Replace(asked.SQL))
	if err != nil {
		return err
	}
	defer rows.Close()
	fields, err := readFields(rows)
	if err != nil {
		return err
	}
	return json.NewEncoder(reply).Encode(fields)
}

func readFields(rows *sql.Rows) ([]field, error) {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	fields := make([]field, len(columns))
	cells := make([]any, len(columns))
	for i, column := range columns {
		fields[i] = field{column.Name(), fieldType(column.ScanType()), []any{}}
		cells[i] = reflect.New(column.ScanType()).Interface()
	}
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		for i, cell := range cells {
			fields[i].Values = append(fields[i].Values, plain(reflect.ValueOf(cell)))
		}
	}
	return fields, rows.Err()
}

func fieldType(scanned reflect.Type) string {
	switch scanned.Kind() {
	case reflect.Pointer:
		return fieldType(scanned.Elem())
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	case reflect.Struct:
		return "time"
	default:
		return "number"
	}
}

func plain(value reflect.Value) any {
	if !value.IsValid() {
		return nil
	}
	if value.Kind() == reflect.Pointer {
		return plain(value.Elem())
	}
	if moment, isTime := value.Interface().(time.Time); isTime {
		return moment.UnixMilli()
	}
	return value.Interface()
}
