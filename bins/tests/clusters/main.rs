//! The tools as strangers meet them: started by hand, across hosts, under Slurm and cron, installed, and in the manual.
//!
//! `ci/mpich` runs this suite again on MPICH, with `MUSTER_TEST_MPICH` set.

mod damage;
#[cfg(feature = "mpi")]
mod manual;
mod site;

/// Makes a test of each function `test_NAME` in the shell file `$file`, and one that none is forgotten.
macro_rules! shell_tests {
    ($file:ident under $wrapper:expr => $($name:ident)+) => {
        mod $file {
            $(#[test]
            fn $name() {
                let call = concat!("test_", stringify!($name));
                crate::site::Scratch::site().script(&$wrapper, stringify!($file), call);
            })+

            #[test]
            fn every_function_is_listed() {
                let functions = include_str!(concat!(stringify!($file), ".sh")).matches("\ntest_").count();
                assert_eq!(functions, [$(stringify!($name)),+].len());
            }
        }
    };
}

#[cfg(feature = "mpi")]
shell_tests!(by_hand under "" =>
    the_seeds_lines_give_the_bytes_of_one_process_in_any_order
    every_kind_of_tree_is_the_same_across_a_network
    translation_takes_the_long_forms
    every_node_names_what_keeps_them_apart
    a_node_with_another_secret_is_turned_away_and_the_job_goes_on
    a_signal_to_any_node_saves_and_a_killed_node_ends_the_rest
);

shell_tests!(cron under "" =>
    five_nights_leave_a_sound_model_and_mail_only_the_bad_ones
    a_released_model_is_replaced_and_only_the_last_few_are_kept
    a_night_that_trains_on_the_recent_rows_replaces_nothing
    a_model_of_series_has_its_nights_too
    real_drift_stops_the_nights_until_it_is_accepted
);

#[cfg(feature = "mpi")]
shell_tests!(doctor under "" =>
    a_sound_node_passes_and_nothing_is_left_behind
    the_other_mpis_launcher_and_other_faults_have_their_cures
    a_clock_that_faketime_has_moved_is_named
);

shell_tests!(files under "" =>
    a_private_model_stays_private_with_all_that_lies_beside_it
    a_model_is_written_and_locked_through_a_link
    no_file_of_a_fit_replaces_an_input
    a_killed_writer_leaves_no_draft_for_good_and_a_live_one_keeps_its_own
    a_trainer_saves_whatever_becomes_of_its_output
);

shell_tests!(installing under "" =>
    unpacking_gives_every_script_and_a_page_and_completions_for_every_tool
    the_manuals_page_of_flags_is_what_muster_flags_prints
);

#[cfg(feature = "mpi")]
shell_tests!(launchers under "" =>
    both_trainers_and_allreduce_give_what_one_process_does
    the_other_mpis_launcher_is_caught
    ranks_that_were_started_differently_are_refused
    ranks_bound_to_fewer_cores_than_threads_are_told_so
    ranks_that_share_one_core_with_a_busy_program_finish
    copies_of_a_table_that_differ_in_one_cell_are_refused
);

shell_tests!(limits under "" =>
    input_past_a_limit_is_refused_under_a_memory_cap
);

shell_tests!(namespace_disks under crate::site::isolation() =>
    every_writer_leaves_the_previous_file_and_nothing_else
    named_drafts_are_private_and_go_only_once_their_writer_has
);

#[cfg(feature = "mpi")]
shell_tests!(namespace_hosts under crate::site::isolation() =>
    boosting_ends_in_the_same_bytes_after_a_cut_link_and_a_killed_rank
    translation_ends_in_the_same_bits_after_a_cut_link_and_a_killed_rank
    nodes_need_a_secret_and_may_each_hold_a_shard
    hosts_of_one_name_train_or_are_refused_for_it
    a_search_on_own_mongod_runs_its_budget_after_a_cut_link_and_a_killed_node
);

#[cfg(feature = "mpi")]
shell_tests!(slurm under crate::site::isolation() =>
    both_trainers_save_requeue_and_end_as_if_undisturbed
    an_array_runs_its_budget_and_srun_is_explained_or_starts_the_nodes
);
