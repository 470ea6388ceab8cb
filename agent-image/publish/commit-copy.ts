export { moveLocalBranch } from './local-branch.js';
