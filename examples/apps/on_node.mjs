// A refund desk in Node, on the openai package.
import { appendFileSync } from "node:fs";
import OpenAI from "openai";

const parameters = { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] };
const tool = (name, description, run) => ({ type: "function", function: { name, description, parameters, parse: JSON.parse, function: run } });
const today = new Date().toISOString().slice(0, 10);

const runner = new OpenAI().chat.completions.runTools({
  model: "gpt-6-luna",
  stream: true,
  messages: [
    { role: "system", content: `Today is ${today}. Look the order up. Refund it only if it arrived damaged.` },
    { role: "user", content: process.argv[2] },
  ],
  tools: [
    tool("find_order", "Look up an order.", ({ order_id }) => `Order ${order_id} was delivered.`),
    tool("refund", "Pay an order back.", ({ order_id }) => {
      appendFileSync("refunds.log", `${order_id}\n`);
      return "Refunded.";
    }),
  ],
});
console.log(await runner.finalContent());
