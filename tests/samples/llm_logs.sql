-- The history tables of a logs.db that llm 0.26 wrote and llm 0.38 then continued, on SmolLM2-135M-Instruct.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE [conversations] (
   [id] TEXT PRIMARY KEY,
   [name] TEXT,
   [model] TEXT
);
INSERT INTO conversations VALUES('01mbg24ayrzg69qf9ha7t750v2','What is the capital of France?','smol');
INSERT INTO conversations VALUES('01mbg24exvgc6b86cnhx3wjsta','The gate code is 4471. What is …','smol');
CREATE TABLE IF NOT EXISTS "responses" (
   [id] TEXT PRIMARY KEY,
   [model] TEXT,
   [prompt] TEXT,
   [system] TEXT,
   [prompt_json] TEXT,
   [options_json] TEXT,
   [response] TEXT,
   [response_json] TEXT,
   [conversation_id] TEXT REFERENCES [conversations]([id]),
   [duration_ms] INTEGER,
   [datetime_utc] TEXT,
   [input_tokens] INTEGER,
   [output_tokens] INTEGER,
   [token_details] TEXT,
   [schema_id] TEXT REFERENCES [schemas]([id])
, "resolved_model" TEXT, "reasoning" TEXT);
INSERT INTO responses VALUES('01mbg24a3f66q42jzsma99qe3q','smol','What is the capital of France?','Be brief.','{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is the capital of France?"}]}','{"temperature": 0.0, "max_tokens": 16}','The capital of France is Paris.',NULL,'01mbg24ayrzg69qf9ha7t750v2',872,'2027-01-04T09:57:44.687455+00:00',24,8,'{"prompt_tokens_details": {"cached_tokens": 4}}',NULL,NULL,NULL);
INSERT INTO responses VALUES('01mbg24c0e3haj5b25jnry23za','smol','And of Italy?',NULL,'{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is the capital of France?"}, {"role": "assistant", "content": "The capital of France is Paris."}, {"role": "user", "content": "And of Italy?"}]}','{"temperature": 0.0, "max_tokens": 16}','The capital of Italy is Rome.',NULL,'01mbg24ayrzg69qf9ha7t750v2',685,'2027-01-04T09:57:46.638825+00:00',46,8,'{"prompt_tokens_details": {"cached_tokens": 31}}',NULL,NULL,NULL);
INSERT INTO responses VALUES('01mbg24e0tw42pwrpgzytn5acp','smol','What is the code?',NULL,'{"messages": [{"role": "user", "content": {"$r": [{"$": "f1"}, "\nWhat is the code?"]}}]}','{"temperature": 0.0, "max_tokens": 16}','The code for the gate is 4471.',NULL,'01mbg24exvgc6b86cnhx3wjsta',928,'2027-01-04T09:57:48.698996+00:00',47,13,'{"prompt_tokens_details": {"cached_tokens": 3}}',NULL,NULL,NULL);
CREATE TABLE [fragments] (
   [id] INTEGER PRIMARY KEY,
   [hash] TEXT,
   [content] TEXT,
   [datetime_utc] TEXT,
   [source] TEXT
);
INSERT INTO fragments VALUES(1,'677e0e39652d5fa20b3e628ce8dfa9a3024ad50c695c7f3e765edc6c6bab7051',replace('The gate code is 4471.\n','\n',char(10)),'2027-01-04 09:57:49','note.txt');
CREATE TABLE IF NOT EXISTS "prompt_fragments" (
   [response_id] TEXT REFERENCES [responses]([id]),
   [fragment_id] INTEGER REFERENCES [fragments]([id]),
   [order] INTEGER,
   PRIMARY KEY ([response_id], [fragment_id], [order])
);
INSERT INTO prompt_fragments VALUES('01mbg24e0tw42pwrpgzytn5acp',1,0);
CREATE TABLE IF NOT EXISTS "system_fragments" (
   [response_id] TEXT REFERENCES [responses]([id]),
   [fragment_id] INTEGER REFERENCES [fragments]([id]),
   [order] INTEGER,
   PRIMARY KEY ([response_id], [fragment_id], [order])
);
CREATE TABLE IF NOT EXISTS "messages" (
   "hash" TEXT PRIMARY KEY,
   "parent_hash" TEXT REFERENCES "messages"("hash"),
   "role" TEXT,
   "provider_metadata" TEXT
);
INSERT INTO messages VALUES('b2:b46e68c31c56ef8a1bb598daca46f2a9',NULL,'user',NULL);
INSERT INTO messages VALUES('b2:efdf3b1e1754039dbd35673712364f30','b2:b46e68c31c56ef8a1bb598daca46f2a9','assistant',NULL);
INSERT INTO messages VALUES('b2:985789c389d9f206c7853e770548ccfa','b2:efdf3b1e1754039dbd35673712364f30','user',NULL);
INSERT INTO messages VALUES('b2:6337a943695d43dc8a0e93c350366001','b2:985789c389d9f206c7853e770548ccfa','assistant',NULL);
INSERT INTO messages VALUES('b2:47617401616f9125b986f59aa05a5c58',NULL,'system',NULL);
INSERT INTO messages VALUES('b2:542707108fafa2f43d696f0c68053ae0','b2:47617401616f9125b986f59aa05a5c58','user',NULL);
INSERT INTO messages VALUES('b2:2c3f666eb3bd7a27437943c32e539207','b2:542707108fafa2f43d696f0c68053ae0','assistant',NULL);
INSERT INTO messages VALUES('b2:d7c0e9316b5e7e141bfe82411297c8c6','b2:2c3f666eb3bd7a27437943c32e539207','user',NULL);
INSERT INTO messages VALUES('b2:994d1d95fb9c513d1324d731cc27eddf','b2:d7c0e9316b5e7e141bfe82411297c8c6','assistant',NULL);
CREATE TABLE IF NOT EXISTS "parts" (
   "id" INTEGER PRIMARY KEY,
   "message_hash" TEXT REFERENCES "messages"("hash"),
   "position" INTEGER,
   "type" TEXT,
   "tool_name" TEXT,
   "text" TEXT,
   "payload" TEXT
);
INSERT INTO parts VALUES(1,'b2:b46e68c31c56ef8a1bb598daca46f2a9',0,'text',NULL,replace('The gate code is 4471.\n\nWhat is the code?','\n',char(10)),NULL);
INSERT INTO parts VALUES(2,'b2:efdf3b1e1754039dbd35673712364f30',0,'text',NULL,'The code for the gate is 4471.',NULL);
INSERT INTO parts VALUES(3,'b2:985789c389d9f206c7853e770548ccfa',0,'text',NULL,'Say it again.',NULL);
INSERT INTO parts VALUES(4,'b2:6337a943695d43dc8a0e93c350366001',0,'text',NULL,'Say it again.',NULL);
INSERT INTO parts VALUES(5,'b2:47617401616f9125b986f59aa05a5c58',0,'text',NULL,'Be kind.',NULL);
INSERT INTO parts VALUES(6,'b2:542707108fafa2f43d696f0c68053ae0',0,'text',NULL,NULL,'{"text_ref": [{"fragment": 1}, {"literal": "\nName a colour."}]}');
INSERT INTO parts VALUES(7,'b2:2c3f666eb3bd7a27437943c32e539207',0,'text',NULL,'The colour is blue.',NULL);
INSERT INTO parts VALUES(8,'b2:d7c0e9316b5e7e141bfe82411297c8c6',0,'text',NULL,'Name another.',NULL);
INSERT INTO parts VALUES(9,'b2:994d1d95fb9c513d1324d731cc27eddf',0,'text',NULL,'The colour is green.',NULL);
CREATE TABLE IF NOT EXISTS "threads" (
   "id" TEXT PRIMARY KEY,
   "name" TEXT,
   "tip_message_hash" TEXT REFERENCES "messages"("hash"),
   "forked_from" TEXT REFERENCES "threads"("id"),
   "datetime_utc" TEXT
);
INSERT INTO threads VALUES('01mbg24exvgc6b86cnhx3wjsta','Say it again.','b2:6337a943695d43dc8a0e93c350366001',NULL,'2027-01-04 09:57:51.913203+00:00');
INSERT INTO threads VALUES('01mbg24j4b71sdqqmen31egeab','The gate code is 4471. Name a c…','b2:994d1d95fb9c513d1324d731cc27eddf',NULL,'2027-01-04 09:57:54.110420+00:00');
CREATE TABLE IF NOT EXISTS "turns" (
   "id" TEXT PRIMARY KEY,
   "thread_id" TEXT REFERENCES "threads"("id"),
   "parent_message_hash" TEXT REFERENCES "messages"("hash"),
   "tip_message_hash" TEXT REFERENCES "messages"("hash"),
   "model" TEXT,
   "resolved_model" TEXT,
   "options_json" TEXT,
   "schema_id" TEXT REFERENCES "schemas"("id"),
   "input_tokens" INTEGER,
   "output_tokens" INTEGER,
   "token_details" TEXT,
   "duration_ms" INTEGER,
   "datetime_utc" TEXT
, "response_json" TEXT);
INSERT INTO turns VALUES('01mbg24fy2f150pghnptzbz73h','01mbg24exvgc6b86cnhx3wjsta','b2:985789c389d9f206c7853e770548ccfa','b2:6337a943695d43dc8a0e93c350366001','smol',NULL,'{"temperature": 0.0, "max_tokens": 16}',NULL,74,5,'{"prompt_tokens_details": {"cached_tokens": 59}}',1254,'2027-01-04T09:57:50.658123+00:00',NULL);
INSERT INTO turns VALUES('01mbg24j4fesx5hd7tw1kdpega','01mbg24j4b71sdqqmen31egeab','b2:542707108fafa2f43d696f0c68053ae0','b2:2c3f666eb3bd7a27437943c32e539207','smol',NULL,'{"temperature": 0.0, "max_tokens": 16}',NULL,33,6,'{"prompt_tokens_details": {"cached_tokens": 3}}',1197,'2027-01-04T09:57:52.912012+00:00',NULL);
INSERT INTO turns VALUES('01mbg24m9szem7ey9ys5hdfczd','01mbg24j4b71sdqqmen31egeab','b2:d7c0e9316b5e7e141bfe82411297c8c6','b2:994d1d95fb9c513d1324d731cc27eddf','smol',NULL,'{"temperature": 0.0, "max_tokens": 16}',NULL,52,6,'{"prompt_tokens_details": {"cached_tokens": 38}}',1245,'2027-01-04T09:57:55.130013+00:00',NULL);
COMMIT;
