// What the agent that writes a job file is told.

const GUIDE = `Study this repository, and write a job file for Longhaul that achieves the goal below. You only plan: other agents will do the work.

Longhaul gives each item of a job to an agent in a git checkout of its own, checks the result, and merges it onto one branch. An agent sees only its prompt and the repository. Find out how the project is built, checked and tested, and which files the goal concerns. Use the commands that the project itself uses.

A job is YAML, with these keys:

- items: the units of work, in one of four forms.
  - { survey: COMMAND } is best whenever a compiler, linter or test runner can say what is left. The command may print SARIF, ESLint's JSON, JUnit, TAP or lines of file:line:column: message. Add "report: FILE" if it writes a file instead, and "groupBy: folder" or "groupBy: rule" if files are not the right unit. Longhaul runs it again after each round, until it finds nothing. Agents may not silence findings or change the tool's settings, so put stricter options on its command line.
  - { glob: PATTERN }, where a trailing slash means folders.
  - { command: COMMAND }, which prints one item on each line.
  - A list.
- prompt: the task for one item. {{item}} stands for the item, and with a survey {{findings}} stands for its findings. Say what a good change looks like here, and what must stay as it is.
- verify: a command that must pass for an item to be merged. It may use {{item}}. It has to be able to pass while the other items are not done yet. With a survey, use it for what the survey does not show, such as the tests.
- finalCheck: a command that checks the finished branch as a whole.
- protect: globs of the files that no item may change.
- mayEditChecks: globs of the tests and tool settings that the work is meant to change, if there are any.
- setup: a command that prepares a clean checkout. Usually leave it out, since checkouts get a copy of what is installed here.
- codemod: a command that tries the change on {{item}} before any agent does.
- dependsOn: for each item, the items that must be merged before it. Not with a survey.
- branch: the name of a new branch for the result. Always give one.
- commitMessage: a template, if the project's commits follow a convention.
- allowedTools: what the agents may do unasked. Nobody is there to approve anything else, so this is usually [Bash, Edit].
- concurrency: how many items run at once, 8 by default.

Every command runs from this folder in a clean checkout of the last commit, in a sandbox that reaches only package registries. The job cannot widen those rights. If the user would have to, say so in a comment.

Quote a value that starts with {{, *, ! or [, or that holds a colon before a space. Above each key, write a short comment that tells the user why you chose it.

End your answer with the whole job in one fenced yaml block. Longhaul will validate it and try its commands, and tell you if anything is wrong.`;

export const draftingPrompt = (goal: string): string => `${GUIDE}\n\nThe goal:\n${goal}`;

export function revisionPrompt(request: string): string {
  return `${request}\n\nAnswer with the whole job again, in one fenced yaml block.`;
}

export function correctionPrompt(mistake: string): string {
  return revisionPrompt(`Longhaul refused the job:\n\n${mistake}\n\nFind the cause, and correct it.`);
}
