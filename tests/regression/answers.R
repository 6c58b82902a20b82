# R's answer to each case. ask_r.py runs this in a folder that holds cases.json and the tables.

suppressPackageStartupMessages({
  library(survival)
  library(brglm2)
})
tight_cox <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
tight_glm <- glm.control(epsilon = 1e-13, maxit = 200)

# Complete rows, with contrasts that make R name a level "sex[M]".
read_case <- function(case) {
  data <- read.csv(case$file, na.strings = "")
  data <- na.omit(data[c("site", all.vars(as.formula(case$model$formula)), case$model$weights, case$model$id)])
  for (name in intersect(names(case$levels), names(data))) {
    data[[name]] <- factor(data[[name]], case$levels[[name]])
    coding <- contr.treatment(case$levels[[name]])
    colnames(coding) <- paste0("[", colnames(coding), "]")
    contrasts(data[[name]]) <- coding
  }
  data$.weight <- if (is.null(case$model$weights)) 1 else data[[case$model$weights]]
  data$.id <- if (is.null(case$model$id)) seq_len(nrow(data)) else data[[case$model$id]]
  data
}

is_robust <- function(model) model$robust || !is.null(model$weights)

fit_cox <- function(data, model) {
  formula <- as.formula(model$formula)
  if (model$baseline == "per-site") formula <- update(formula, . ~ . + strata(site))
  fit <- coxph(formula, data, weights = .weight, ties = model$ties, cluster = .id, control = tight_cox, model = TRUE)
  if (is_robust(model)) return(list(beta = coef(fit), covariance = fit$var))
  drift <- cox.zph(coxph(formula, data, ties = model$ties, control = tight_cox, model = TRUE))$table[, "chisq"]
  list(beta = coef(fit), covariance = fit$naive.var, more = list(proportional_hazards = unname(drift)))
}

# crr's score, information and sandwich middle for one site. crr inverts the information, which is singular
# when a level is absent at the site, so it is given only the directions in which the covariates vary.
crr_pieces <- function(time, event, x, cause, beta) {
  centred <- scale(x, scale = FALSE)
  s <- svd(centred)
  basis <- s$v[, s$d > 1e-9 * s$d[1], drop = FALSE]
  fit <- cmprsk::crr(time, event, centred %*% basis, failcode = cause, init = drop(crossprod(basis, beta)), maxiter = 0)
  list(score = drop(basis %*% fit$score), information = basis %*% fit$inf %*% t(basis),
       middle = basis %*% fit$inf %*% fit$var %*% fit$inf %*% t(basis))
}

# Newton's method on the sum of crr's pieces over sites, each with its own censoring curve.
fit_fine_gray <- function(data, model) {
  x <- model.matrix(delete.response(terms(as.formula(model$formula))), data)[, -1, drop = FALSE]
  stratum <- if (model$baseline == "per-site") data$site else "all"
  groups <- Filter(function(i) length(i) > 1 && any(data$event[i] == model$cause), split(seq_len(nrow(x)), stratum))
  beta <- setNames(numeric(ncol(x)), colnames(x))
  # crr takes the censoring curve at time * (1 - eps), which is not before a time of 0. Only the order matters.
  time <- data$time + 1
  for (iteration in 1:50) {
    pieces <- lapply(groups, function(i) crr_pieces(time[i], data$event[i], x[i, , drop = FALSE], model$cause, beta))
    total <- Reduce(function(a, b) Map(`+`, a, b), pieces)
    bread <- solve(total$information)
    step <- drop(bread %*% total$score)
    if (max(abs(step) / sqrt(diag(bread))) < 1e-11) {
      return(list(beta = beta, covariance = bread %*% total$middle %*% bread))
    }
    beta <- beta + step
  }
  stop("Fine-Gray did not converge")
}

fit_glm <- function(data, model) {
  formula <- as.formula(model$formula)
  if (model$baseline == "per-site") {
    # A site whose intercept is infinite says nothing about the other terms.
    y <- model.response(model.frame(formula, data))
    share <- ave(y, data$site)
    data <- data[switch(model$kind, logistic = share > 0 & share < 1, poisson = share > 0, linear = TRUE), ]
    formula <- update(formula, . ~ . + site)
  }
  family <- switch(model$kind, logistic = binomial(), poisson = poisson(), linear = gaussian())
  fit <- glm(formula, family, data, weights = .weight, control = tight_glm)
  # Starting at the solution makes glm evaluate the covariance there too.
  fit <- glm(formula, family, data, weights = .weight, control = tight_glm, start = coef(fit))
  covariance <- if (is_robust(model)) sandwich::vcovCL(fit, data$.id, type = "HC0", cadjust = FALSE) else vcov(fit)
  keep <- model$baseline == "shared" | !grepl("^site|Intercept", names(coef(fit)))
  list(beta = coef(fit)[keep], covariance = covariance[keep, keep])
}

# 95% profile penalised-likelihood limits, by direct maximisation over the other terms.
firth_limits <- function(x, y, beta, errors, side) {
  penalised <- function(b) {
    eta <- drop(x %*% b)
    information <- crossprod(x * sqrt(plogis(eta) * plogis(-eta)))
    sum(plogis((2 * y - 1) * eta, log.p = TRUE)) + c(determinant(information)$modulus) / 2
  }
  target <- penalised(beta) - qchisq(0.95, 1) / 2
  sapply(seq_along(beta), function(j) {
    others <- beta[-j]
    above_target <- function(value) {
      best <- nlminb(others, function(b) -penalised(append(b, value, j - 1)), scale = 1 / errors[-j],
                     control = list(rel.tol = 1e-14, iter.max = 1000, eval.max = 2000))
      others <<- best$par
      -best$objective - target
    }
    step <- side * errors[j] / 4
    outer <- beta[j] + step
    while (above_target(outer) > 0) outer <- outer + step
    uniroot(above_target, sort(c(outer - step, outer)), tol = 1e-10)$root
  })
}

fit_firth <- function(data, model) {
  fit <- glm(as.formula(model$formula), binomial(), data, method = brglmFit, type = "AS_mean", epsilon = 1e-12,
             maxit = 5000, slowit = 0.5)
  stopifnot(fit$converged)
  limits <- function(side) firth_limits(model.matrix(fit), fit$y, unname(coef(fit)), sqrt(diag(vcov(fit))), side)
  list(beta = coef(fit), covariance = vcov(fit), more = list(conf_low = limits(-1), conf_high = limits(1)))
}

answer <- function(case) {
  data <- read_case(case)
  fitter <- if (case$model$firth) fit_firth else switch(case$model$kind, cox = fit_cox, `fine-gray` = fit_fine_gray, fit_glm)
  fit <- fitter(data, case$model)
  c(list(n_rows = nrow(data), term = I(sub("(Intercept)", "Intercept", names(fit$beta), fixed = TRUE)),
         estimate = I(unname(fit$beta)), std_error = I(unname(sqrt(diag(as.matrix(fit$covariance)))))),
    fit$more)
}

packages <- c("stats", "survival", "cmprsk", "brglm2", "sandwich")
jsonlite::write_json(
  list(software = paste(packages, sapply(packages, function(p) packageDescription(p)$Version), collapse = ", "),
       cases = lapply(jsonlite::read_json("cases.json", simplifyVector = TRUE), answer)),
  "answers.json", digits = NA, auto_unbox = TRUE)
