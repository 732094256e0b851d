import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

import calls from "./priced.cjs";

await calls(Anthropic, OpenAI, process.argv[2]);
