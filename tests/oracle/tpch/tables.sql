region (r_regionkey INT, r_name VARCHAR, r_comment VARCHAR, PRIMARY KEY (r_regionkey));

nation (n_nationkey INT, n_name VARCHAR, n_regionkey INT, n_comment VARCHAR,
  PRIMARY KEY (n_nationkey));

supplier (s_suppkey INT, s_name VARCHAR, s_address VARCHAR, s_nationkey INT, s_phone VARCHAR,
  s_acctbal DECIMAL(15, 2), s_comment VARCHAR, PRIMARY KEY (s_suppkey));

customer (c_custkey INT, c_name VARCHAR, c_address VARCHAR, c_nationkey INT, c_phone VARCHAR,
  c_acctbal DECIMAL(15, 2), c_mktsegment VARCHAR, c_comment VARCHAR, PRIMARY KEY (c_custkey));

part (p_partkey INT, p_name VARCHAR, p_mfgr VARCHAR, p_brand VARCHAR, p_type VARCHAR, p_size INT,
  p_container VARCHAR, p_retailprice DECIMAL(15, 2), p_comment VARCHAR, PRIMARY KEY (p_partkey));

partsupp (ps_partkey INT, ps_suppkey INT, ps_availqty INT, ps_supplycost DECIMAL(15, 2),
  ps_comment VARCHAR, PRIMARY KEY (ps_partkey, ps_suppkey));

orders (o_orderkey BIGINT, o_custkey INT, o_orderstatus VARCHAR, o_totalprice DECIMAL(15, 2),
  o_orderdate DATE, o_orderpriority VARCHAR, o_clerk VARCHAR, o_shippriority INT,
  o_comment VARCHAR, PRIMARY KEY (o_orderkey));

lineitem (l_orderkey BIGINT, l_partkey INT, l_suppkey INT, l_linenumber INT,
  l_quantity DECIMAL(15, 2), l_extendedprice DECIMAL(15, 2), l_discount DECIMAL(15, 2),
  l_tax DECIMAL(15, 2), l_returnflag VARCHAR, l_linestatus VARCHAR, l_shipdate DATE,
  l_commitdate DATE, l_receiptdate DATE, l_shipinstruct VARCHAR, l_shipmode VARCHAR,
  l_comment VARCHAR, PRIMARY KEY (l_orderkey, l_linenumber));
