// Uploads a table, fits it, and follows a comparison as a job. Its arguments: the service's URL, a file, the target.

import { File } from "node:buffer";
import { readFile } from "node:fs/promises";
import { EventSourceParserStream } from "eventsource-parser/stream";
import createClient from "openapi-fetch";
import type { components, paths } from "./downslope.js";

type Schemas = components["schemas"];
type JobEvent = paths["/v1/jobs/{id}/events"]["get"]["responses"][200]["content"]["text/event-stream"];
type JobState = Exclude<JobEvent, { event: "gone" }>["data"];

const [baseUrl, path, target] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl });

function answer<T>({ data, error }: { data?: T; error?: Schemas["Problem"] }): T {
  if (data === undefined) throw new Error(`${error?.code}: ${error?.detail}`);
  return data;
}

async function upload(file: File) {
  const params = { query: { name: file.name } };
  const bodySerializer = () => file; // Or the client would write it in JSON.
  return answer(await client.POST("/v1/datasets", { params, body: file, bodySerializer }));
}

async function* follow(id: string): AsyncGenerator<JobState> {
  const stream = answer(await client.GET("/v1/jobs/{id}/events", { params: { path: { id } }, parseAs: "stream" }));
  const events = stream?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  for await (const { event, data } of events ?? []) {
    if (event === "gone") throw new Error("The job was deleted.");
    yield JSON.parse(data);
  }
}

function describe(optimizer: Schemas["FitResponse"]["optimizer"]): string {
  if (optimizer.method === "normal_equation") return "the closed form";
  const scaling: "none" | "standardize" | "whiten" = optimizer.scaling;
  const rate: number | number[] | "exact" | "backtracking" = optimizer.learning_rate;
  const words = [optimizer.method, typeof rate === "number" ? rate.toFixed(3) : rate, scaling, optimizer.schedule.type];
  if (optimizer.method === "momentum") words.push(optimizer.momentum.toFixed(3));
  return words.join(" ");
}

const table = await upload(new File([await readFile(path)], "table.csv"));
console.log(`${table.name}: ${table.rows} rows`);

const dataset = { id: table.id, target };
const fit = answer(await client.POST("/v1/fit", { body: { dataset } }));
console.log(fit.parameter_names.map((name, index) => `${name} ${fit.parameters[index].toFixed(3)}`).join(", "));

const { model, optimizer, inference } = fit; // A reply's settings can be posted back as they are.
const again = answer(await client.POST("/v1/fit", { body: { dataset, model, optimizer, inference } }));
console.log(`repeated: ${again.steps === fit.steps}`);

const body: Schemas["CompareRequest"] = { dataset, optimizers: [{ method: "momentum" }, { method: "normal_equation" }] };
const { id } = answer(await client.POST("/v1/jobs", { body }));
for await (const job of follow(id)) {
  console.error(`${job.status}, step ${job.progress?.step ?? 0}`);
  if (job.error) throw new Error(job.error.detail);
  if (job.kind === "compare") job.result?.runs.forEach((run) => console.log(describe(run.optimizer)));
}
