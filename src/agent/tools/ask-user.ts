import { z } from 'zod';
import { questionSchema } from '../../core/approvals';
import { type BuiltInTool, defineTool } from './define-tool';

export const askUserQuestion: BuiltInTool = defineTool({
  name: 'AskUserQuestion',
  description:
    'Asks the user to choose, and waits, perhaps for hours. Use it only where a wrong guess would waste the whole task. Otherwise decide for yourself.',
  input: z.object({ questions: z.array(questionSchema).min(1).max(4) }),
  subject: ({ questions }) => questions[0]?.question ?? '',
  access: () => ({ kind: 'harmless' }),
  questions: ({ questions }) => questions,
  dryRun: ({ questions }) =>
    questions
      .flatMap(({ question, options, multiSelect }) => [
        multiSelect ? `${question} (one or more)` : question,
        ...options.map(
          ({ label, description }, index) => `  ${index + 1}. ${[label, description].filter(Boolean).join(': ')}`,
        ),
      ])
      .join('\n'),
  isReadOnly: () => true,
  isIdempotent: true,
  run({ questions }, { answers = {} }) {
    const given = Object.entries(answers).map(([question, answer]) => `${question}\n→ ${answer}`);
    const isComplete = given.length >= questions.length;
    return {
      text: [...given, ...(isComplete ? [] : ['Where the user gave no answer, decide for yourself.'])].join('\n\n'),
    };
  },
});

export const exitPlanMode: BuiltInTool<'modeAfterPlan'> = defineTool({
  name: 'ExitPlanMode',
  description: 'Shows the user your plan. If they approve it, plan mode ends and you can carry it out.',
  input: z.object({ plan: z.string().optional().describe('What you will change, and how you will check it') }),
  subject: ({ plan }) => plan ?? '',
  validate: (_, { state }) => (state.mode === 'plan' ? undefined : 'The session is not in plan mode.'),
  access: () => ({ kind: 'unknown', isReadOnly: true }),
  dryRun: ({ plan }) => plan ?? 'The agent gave no plan.',
  isReadOnly: () => true,
  isIdempotent: true,
  run: (_, { modeAfterPlan: mode }) => ({
    text: `The plan is approved, and the mode is now ${mode}. Carry it out.`,
    effects: [{ kind: 'mode', mode }],
  }),
});
