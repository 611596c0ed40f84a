import java.sql.*;

/** Prints what the JDBC driver finds at the URL in its argument. */
public class Browse {
    static void print(String title, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            StringBuilder line = new StringBuilder(title);
            for (String column : columns) line.append(' ').append(rows.getString(column));
            System.out.println(line);
        }
    }

    public static void main(String[] args) throws SQLException {
        try (Connection db = DriverManager.getConnection(args[0])) {
            DatabaseMetaData meta = db.getMetaData();
            print("table", meta.getTables(null, "public", "%orders", new String[] {"TABLE"}), "TABLE_NAME");
            for (String table : new String[] {"orders", "Order Lines"}) {
                print("column", meta.getColumns(null, "public", table, "%"),
                    "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE");
                print("key", meta.getPrimaryKeys(null, "public", table), "COLUMN_NAME", "KEY_SEQ", "PK_NAME");
                print("reference", meta.getImportedKeys(null, "public", table), "FKCOLUMN_NAME", "PKTABLE_NAME", "PKCOLUMN_NAME");
            }
            db.setAutoCommit(false);
            PreparedStatement query = db.prepareStatement(
                "select * from orders where (total > ? or status = ? or id = any(?)) and ordered_on > ? and shipped is distinct from ? order by id");
            query.setFetchSize(100);
            // From its fifth run on, the driver names the statement and reads binary values.
            for (int run = 0; run < 7; run++) {
                query.setBigDecimal(1, new java.math.BigDecimal("0.5"));
                query.setString(2, "open");
                query.setArray(3, db.createArrayOf("int8", new Long[] {13L, 26L}));
                query.setDate(4, Date.valueOf("2023-12-24"));
                query.setNull(5, Types.TIMESTAMP);
                print("row", query.executeQuery(), "id", "status", "total", "ordered_on", "ordered_at", "shipped", "took");
            }
            db.commit();
        }
    }
}
