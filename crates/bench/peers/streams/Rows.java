import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;

/** The inputs' values, each with only the fields that its workloads read. */
final class Rows {
  static final class Order implements Json.Readable {
    long id;
    long quantity;
    long price;
    String product;
    String status;

    public void read(String field, JsonParser value) throws IOException {
      switch (field) {
        case "id" -> id = value.getLongValue();
        case "quantity" -> quantity = value.getLongValue();
        case "price" -> price = value.getLongValue();
        case "product" -> product = value.getText();
        case "status" -> status = value.getText();
        default -> {}
      }
    }
  }

  /** The price of an order or of a payment. */
  static final class Price implements Json.Readable {
    long price;

    public void read(String field, JsonParser value) throws IOException {
      if (field.equals("price")) {
        price = value.getLongValue();
      }
    }

    void write(JsonGenerator out) throws IOException {
      out.writeNumberField("price", price);
    }
  }

  static final class Customer implements Json.Readable {
    String name;
    String city;

    public void read(String field, JsonParser value) throws IOException {
      switch (field) {
        case "name" -> name = value.getText();
        case "city" -> city = value.getText();
        default -> {}
      }
    }

    void write(JsonGenerator out) throws IOException {
      out.writeStringField("name", name);
      out.writeStringField("city", city);
    }
  }

  static final class Account implements Json.Readable {
    long balance;

    public void read(String field, JsonParser value) throws IOException {
      if (field.equals("balance")) {
        balance = value.getLongValue();
      }
    }

    void write(JsonGenerator out) throws IOException {
      out.writeNumberField("balance", balance);
    }
  }
}
