import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.*;
import java.time.Instant;
import java.util.*;

/** Uses a server through the PostgreSQL JDBC driver. The argument is its URL. */
public class PostgresJdbc {
    public static void main(String[] arguments) throws Exception {
        try (Connection db = DriverManager.getConnection(arguments[0])) {
            db.createStatement().execute("""
                CREATE TABLE pets (id INT PRIMARY KEY, name STRING, price DECIMAL(6, 2),
                                   born TIMESTAMP, day DATE, tags ARRAY<STRING>, extra MAP<STRING, INT>)
                WITH (KAFKA_TOPIC='pets', VALUE_FORMAT='JSON');
                CREATE MATERIALIZED VIEW total AS SELECT COUNT(*) AS n FROM pets""");
            preparedStatements(db);
            metadata(db.getMetaData());
            pushQuery(db);
        }
    }

    static void preparedStatements(Connection db) throws Exception {
        Timestamp born = Timestamp.from(Instant.parse("2024-03-09T10:11:12.123Z"));
        var insert = db.prepareStatement(
            "INSERT INTO pets (id, name, price, born, day, tags) VALUES (?, ?, ?, ?, ?, ?)");
        for (int id = 0; id < 10; id++) {
            insert.setInt(1, id);
            insert.setString(2, "pet " + id);
            insert.setBigDecimal(3, new BigDecimal("0.05"));
            insert.setTimestamp(4, born);
            insert.setDate(5, java.sql.Date.valueOf("2024-03-09"));
            insert.setArray(6, db.createArrayOf("text", new String[] {"a b", null}));
            insert.addBatch();
        }
        expect(10, Arrays.stream(insert.executeBatch()).sum());
        // After five runs the driver names the statement, and asks for binary values.
        var lookup = db.prepareStatement("SELECT * FROM pets WHERE id = ?");
        for (int id = 0; id < 10; id++) {
            lookup.setLong(1, id);
            ResultSet row = lookup.executeQuery();
            row.next();
            expect("pet " + id, row.getString("name"));
            expect(new BigDecimal("0.05"), row.getBigDecimal("price"));
            expect(born, row.getTimestamp("born"));
            expect("2024-03-09", row.getDate("day").toString());
            expect("[a b, null]", Arrays.toString((Object[]) row.getArray("tags").getArray()));
            expect("json", row.getMetaData().getColumnTypeName(7));
        }
        var copy = db.unwrap(org.postgresql.PGConnection.class).getCopyAPI();
        expect(1L, copy.copyIn("COPY pets (id, name) FROM STDIN CSV", new StringReader("10,Rex")));
        expect("[11]", rows(db.createStatement().executeQuery("SELECT n FROM total"), "n"));
        expect("[KSQL_PROCESSING_LOG]", rows(db.prepareStatement("SHOW STREAMS").executeQuery(), "name"));
    }

    static void metadata(DatabaseMetaData meta) throws Exception {
        expect("[freshet]", rows(meta.getCatalogs(), "TABLE_CAT"));
        expect("[information_schema, pg_catalog, public]", rows(meta.getSchemas(), "TABLE_SCHEM"));
        expect("[pets TABLE, total VIEW]", rows(
            meta.getTables(null, "public", "%t%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE"));
        expect("[id int4 10, name text 2147483647, price numeric 6, born timestamptz 35, day date 13, "
                + "tags _text 2147483647, extra json 2147483647]",
            rows(meta.getColumns(null, null, "pets", "%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE"));
        expect("[id 1]", rows(meta.getPrimaryKeys(null, "public", "pets"), "COLUMN_NAME", "KEY_SEQ"));
        expect("[pets_pkey id]",
            rows(meta.getIndexInfo(null, "public", "pets", false, false), "INDEX_NAME", "COLUMN_NAME"));
        expect("[id]", rows(meta.getBestRowIdentifier(null, "public", "pets", 0, true), "COLUMN_NAME"));
        expect("[]", rows(meta.getImportedKeys(null, "public", "pets"), "FK_NAME"));
        expect("[]", rows(meta.getFunctions(null, "public", "%"), "FUNCTION_NAME"));
        expect("[]", rows(meta.getProcedures(null, "public", "%"), "PROCEDURE_NAME"));
        expect("[]", rows(meta.getUDTs(null, "public", "%", null), "TYPE_NAME"));
        expect(true, rows(meta.getTypeInfo(), "TYPE_NAME").contains("timestamptz"));
        expect(true, rows(meta.getTablePrivileges(null, "public", "pets"), "PRIVILEGE").contains("SELECT"));
        expect(63, meta.getMaxTableNameLength());
        expect(Connection.TRANSACTION_READ_COMMITTED, meta.getConnection().getTransactionIsolation());
    }

    static void pushQuery(Connection db) throws Exception {
        db.setAutoCommit(false);
        Statement statement = db.createStatement();
        statement.setFetchSize(100);
        ResultSet changes = statement.executeQuery("SELECT n FROM total EMIT CHANGES");
        changes.next();
        expect(11, changes.getInt(1));
        db.createStatement().execute("INSERT INTO pets (id, name) VALUES (11, 'Tom'); SELECT 1");
        while (changes.getInt(1) != 12) {
            expect(true, changes.next());
        }
        db.commit();
    }

    static String rows(ResultSet result, String... columns) throws SQLException {
        List<String> rows = new ArrayList<>();
        while (result.next()) {
            StringJoiner row = new StringJoiner(" ");
            for (String column : columns) {
                row.add(result.getString(column));
            }
            rows.add(row.toString());
        }
        return rows.toString();
    }

    static void expect(Object wanted, Object found) {
        if (!wanted.equals(found)) {
            throw new AssertionError("expected " + wanted + ", found " + found);
        }
    }
}
