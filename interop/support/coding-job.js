// Thirty calls to the official filesystem and git servers, of which twenty write.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";

import { PYTHON, words } from "./mcp-clients.js";

export const GIT_SERVER = join(dirname(PYTHON), "mcp-server-git");

export function newRepository(path) {
  execFileSync("git", ["init", "--quiet", path]);
  execFileSync("git", ["-C", path, "config", "user.name", "Alice"]);
  execFileSync("git", ["-C", path, "config", "user.email", "alice@example.com"]);
  return path;
}

export function codingJob(repo_path) {
  return [1, 2, 3, 4, 5].flatMap((number) => {
    const path = join(repo_path, `part${number}.txt`);
    return [
      ["write_file", { path, content: "draft\n" }],
      ["read_text_file", { path }],
      ["edit_file", { path, edits: [{ oldText: "draft", newText: `part ${number}` }] }],
      ["git_status", { repo_path }],
      ["git_add", { repo_path, files: [`part${number}.txt`] }],
      ["git_commit", { repo_path, message: `Add part ${number}` }],
    ];
  });
}

/** The words of a call's result. Fails if the call waited for the person. */
export async function unasked(client, tool, args) {
  const notices = [];
  const result = await client.call(tool, args, (it) => notices.push(it));
  assert.deepEqual(notices, [], tool);
  return words(result);
}
