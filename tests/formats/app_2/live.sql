BEGIN TRANSACTION;
CREATE TABLE noworse_actions (
        migration TEXT, id TEXT, tool TEXT NOT NULL, arguments TEXT NOT NULL, state TEXT NOT NULL,
        PRIMARY KEY (migration, id));
CREATE TABLE noworse_flags (
        migration TEXT, version INTEGER, flag TEXT NOT NULL, PRIMARY KEY (migration, version));
INSERT INTO "noworse_flags" VALUES('expense',1,'{"version":1,"at":1798914904.297211,"stage":"shadow","share":1.0,"reason":null,"pairing":{"incumbent":{"name":"old","provider":"openai-generic","model":"old","endpoint":"http://frozen-models.test/v1","prompt":"","parser":"31d13ed04cc6c65b05334b19"},"candidate":{"name":"new+repair","provider":"openai-generic","model":"new","endpoint":"http://frozen-models.test/v1","prompt":"Extract the expense from the note. Look up its total. Name the merchant as the note does.","parser":"31d13ed04cc6c65b05334b19","replaces":["Extract the expense from the note. Look up its total."]},"listed_as":"new","source":"65dc063b79a3d161490072e9"},"run":null,"triggers":null,"shutdown":null,"epoch":0,"drilled":false,"drilling":false,"failed_in":null}');
INSERT INTO "noworse_flags" VALUES('expense',2,'{"version":2,"at":1798914905.4048498,"stage":"canary","share":0.5,"reason":null,"pairing":{"incumbent":{"name":"old","provider":"openai-generic","model":"old","endpoint":"http://frozen-models.test/v1","prompt":"","parser":"31d13ed04cc6c65b05334b19"},"candidate":{"name":"new+repair","provider":"openai-generic","model":"new","endpoint":"http://frozen-models.test/v1","prompt":"Extract the expense from the note. Look up its total. Name the merchant as the note does.","parser":"31d13ed04cc6c65b05334b19","replaces":["Extract the expense from the note. Look up its total."]},"listed_as":"new","source":"65dc063b79a3d161490072e9"},"run":"20270102-183501-6bc9","triggers":{"window":300,"min_requests":20,"malformed":0.05,"errors":0.1,"p95_ms":22350.000381469727,"signals":{},"cost_ratio":5.384615384615384,"incumbent_costs":[48.0,1416000.0,46104000000.0,888.0]},"shutdown":null,"epoch":1113855243,"drilled":false,"drilling":false,"failed_in":null}');
CREATE TABLE noworse_format (version INTEGER NOT NULL);
INSERT INTO "noworse_format" VALUES(1);
CREATE TABLE noworse_recent (
        migration TEXT, epoch INTEGER, slot BIGINT, name TEXT, amount DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (migration, epoch, slot, name));
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'candidate',1.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:candidate:prompt_tokens',27.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:candidate:requests',1.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:candidate:squares',8410000.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:candidate:total',2900.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:incumbent:prompt_tokens',90.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:incumbent:requests',5.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:incumbent:squares',2000000000.0);
INSERT INTO "noworse_recent" VALUES('expense',1113855243,1798914905,'cost:1113855243:incumbent:total',100000.0);
CREATE TABLE noworse_routers (
        id TEXT PRIMARY KEY, migration TEXT NOT NULL, version INTEGER NOT NULL, problem TEXT,
        seen_at DOUBLE PRECISION NOT NULL);
CREATE TABLE noworse_samples (
        migration TEXT, id TEXT, length INTEGER NOT NULL, ready_at DOUBLE PRECISION NOT NULL,
        leased_until DOUBLE PRECISION NOT NULL, input TEXT NOT NULL, PRIMARY KEY (migration, id));
INSERT INTO "noworse_samples" VALUES('expense','d307adbdb4515bb9',0,1.79891493536600947378e+09,0.0,'{"path":"chat/completions","body":{"model":"old","user":"user-110","tools":[{"type":"function","function":{"name":"get_total","parameters":{"type":"object","properties":{"shop_id":{"type":"string"}}}}}],"messages":[{"role":"system","content":"Extract the expense from the note. Look up its total."},{"role":"user","content":"Paid at Shop 110"}]}}');
INSERT INTO "noworse_samples" VALUES('expense','c5940eb54881f97a',0,1.79891493538298797606e+09,0.0,'{"path":"chat/completions","body":{"model":"old","user":"user-111","tools":[{"type":"function","function":{"name":"get_total","parameters":{"type":"object","properties":{"shop_id":{"type":"string"}}}}}],"messages":[{"role":"system","content":"Extract the expense from the note. Look up its total."},{"role":"user","content":"Paid at Shop 111"}]}}');
CREATE TABLE noworse_totals (
        migration TEXT, name TEXT, amount DOUBLE PRECISION NOT NULL, PRIMARY KEY (migration, name));
INSERT INTO "noworse_totals" VALUES('expense','incumbent',13.0);
INSERT INTO "noworse_totals" VALUES('expense','sampled',8.0);
INSERT INTO "noworse_totals" VALUES('expense','spend:2027-01-02',0.0001414);
INSERT INTO "noworse_totals" VALUES('expense','disagreed',4.0);
INSERT INTO "noworse_totals" VALUES('expense','replayed',6.0);
INSERT INTO "noworse_totals" VALUES('expense','canary:1113855243:chosen',1.0);
INSERT INTO "noworse_totals" VALUES('expense','candidate',1.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:candidate:prompt_tokens',27.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:candidate:requests',1.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:candidate:squares',8410000.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:candidate:total',2900.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:incumbent:prompt_tokens',90.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:incumbent:requests',5.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:incumbent:squares',2000000000.0);
INSERT INTO "noworse_totals" VALUES('expense','cost:1113855243:incumbent:total',100000.0);
CREATE INDEX noworse_samples_ready ON noworse_samples (migration, ready_at);
COMMIT;
PRAGMA user_version = 0;
