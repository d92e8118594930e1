export { splitRules } from './rule-syntax';
