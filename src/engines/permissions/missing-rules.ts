export { missingRules } from './judge';
