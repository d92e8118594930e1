export { CLASSIFIER_PROMPT, JUDGE_PROMPT, SUMMARISER_PROMPT, summaryInstruction } from './prompts';
